package main

// Tests run the checks for their results, not their figures.
func init() { fewItems = 10_000 }
