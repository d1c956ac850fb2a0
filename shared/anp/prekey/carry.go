package prekey

// Carried lists the kinds of record that a restore copies from the data that it
// replaces, so that no bundle which a device has replaced is handed out again.
func Carried() []string {
	return []string{string(stocks), string(takenCounts), string(bundleDigests), string(seenKeys)}
}
