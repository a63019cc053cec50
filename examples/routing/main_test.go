package main

func Example() {
	main()
	// Unordered output:
	// europe got eu.de.paid
	// europe got eu.fr.refunded
	// refunds got eu.fr.refunded
	// review got us.ny.paid
}
