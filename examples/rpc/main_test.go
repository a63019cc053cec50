package main

func Example() {
	main()
	// Output:
	// tea costs 350 cents
	// gold is not for sale
}
