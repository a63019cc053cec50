package main

func Example() {
	main()
	// Output: mailed invoice-1 for tea, correlation checkout-7
}
