//go:build go1.23

package client

import "iter"

// Entries is a listing to range over. Go 1.22 has no such loops: there, call it with the loop's body.
type Entries = iter.Seq2[Entry, error]
