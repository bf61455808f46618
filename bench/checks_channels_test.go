package main

// Tests run the checks for their results, not their figures.
func init() { fewItems, shrink = 10_000, 10 }
