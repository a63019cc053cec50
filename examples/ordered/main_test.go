package main

func Example() {
	main()
	// Output:
	// account-1 [open (failed) deposit close]
	// account-2 [open deposit close]
}
