package main

func Example() {
	main()
	// Unordered output:
	// billing got order 1
	// the dashboard got order 1
	// shipping got order 1
}
