//go:build !unix

package client

// hungUp cannot tell here, so the first counter write on a connection that the daemon closed is uncertain.
func (c *connection) hungUp() bool { return false }
