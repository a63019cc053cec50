package main

func Example() {
	main()
	// Unordered output:
	// resized cat.png on attempt 1
	// resized huge.png on attempt 2
	// gave up on notes.txt: not an image
}
