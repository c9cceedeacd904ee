//go:build !go1.23

package client

// Entries is a listing. Call it with a function that takes each entry and returns false to stop.
type Entries = func(yield func(Entry, error) bool)
