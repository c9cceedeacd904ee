package registry

// NotApplied lets the tests outside this package see whether a failed write is in doubt.
var NotApplied = notApplied
