//go:build !linux

package issuer

import "time"

func sleep(d time.Duration) { time.Sleep(d) }
