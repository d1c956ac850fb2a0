package rpc

// Carried lists the kinds of record that a restore copies from the data that it
// replaces, so that no request can be replayed.
func Carried() []string { return []string{string(proofNonces), string(hopNonces)} }
