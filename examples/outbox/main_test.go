package main

func Example() {
	main()
	// Output:
	// dropped a copy of transfer-1
	// alice has 70, and bob has 30
}
