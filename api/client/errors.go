package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"snowflaked/api"
	"snowflaked/api/resp"
)

var (
	// ErrClosed is returned by calls made during or after Close.
	ErrClosed = errors.New("the snowflaked client is closed")
	// ErrUnreachable wraps a failure to connect to the daemon or to hear back from it.
	ErrUnreachable = errors.New("cannot reach snowflaked")
)

// silence is the error of a wait that ran out. It matches ErrUnreachable and os.ErrDeadlineExceeded.
func silence(waited time.Duration) error {
	return fmt.Errorf("%w: %w: it did not answer within %s; look at its log, and restart it", ErrUnreachable, os.ErrDeadlineExceeded, waited)
}

// explain adds the likely remedy to a failure to connect, log in, send or receive.
func explain(err error, network string, limit time.Duration) error {
	var refusal *api.Refusal
	var failed *net.OpError
	switch {
	case errors.As(err, &refusal):
		return err
	case errors.As(err, &failed) && failed.Op == "dial" && network == "tcp" && failed.Timeout():
		return fmt.Errorf("%w: %w: %w; is that host up?", ErrUnreachable, os.ErrDeadlineExceeded, err)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded): // a dial reports either
		return silence(limit)
	case network == "tcp":
		return fmt.Errorf("%w: %w; compare the address and the use of TLS with the daemon's --listen flags", ErrUnreachable, err)
	case errors.Is(err, resp.ErrMalformed):
		return fmt.Errorf("%w; is this snowflaked's ids.sock?", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %w; add this user to the socket's group and log in again", ErrUnreachable, err)
	}
	return fmt.Errorf("%w: %w; start it with systemctl start snowflaked or snowflaked serve, or name its socket", ErrUnreachable, err)
}

// harmlessError is an uncertain write that the caller may repeat.
type harmlessError struct{ error }

func (e harmlessError) Unwrap() error { return e.error }

// mayPass reports whether the same request may succeed later without harm, and how soon if that is known.
func mayPass(err error) (lasts time.Duration, passing bool) {
	if errors.As(err, new(harmlessError)) {
		return 0, true
	}
	var refusal *api.Refusal
	if !errors.As(err, &refusal) {
		return 0, errors.Is(err, ErrUnreachable) && !isMisconfigured(err)
	}
	switch refusal.Code {
	case api.ClockBehind, api.ClockAhead, api.NoSlot, api.Storage, api.Unavailable:
		return refusal.RetryAfter(), true
	default:
		return 0, false
	}
}

// isMisconfigured reports whether a connection failed in a way that only a person can mend.
func isMisconfigured(err error) bool {
	var untrusted *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, resp.ErrMalformed) ||
		errors.As(err, &untrusted) || errors.As(err, &notTLS)
}
