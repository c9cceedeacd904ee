// Package clusterkey turns a cluster's one secret into the certificates of mutual TLS.
//
// Each key gives an authority. A host makes a certificate of its own and has every key that it holds vouch for it,
// so two hosts accept each other as long as they share one key.
package clusterkey

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	keyBytes     = 32
	maxKeys      = 2
	maxFileBytes = 4 << 10
)

var keyText = regexp.MustCompile(`[[:xdigit:]]{64}`)

// Keys is the one or two keys of a key file.
type Keys [][]byte

// String keeps them out of every message.
func (k Keys) String() string { return fmt.Sprintf("%d key(s)", len(k)) }

// New returns a new key as a line of a key file.
func New() string {
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // never fails
	return hex.EncodeToString(key) + "\n"
}

// Read reads a key file. No error shows any of its text.
func Read(path string) (Keys, error) {
	file, err := os.Open(path)
	if err != nil && keyText.MatchString(path) {
		return nil, errors.New("--key-file takes the name of a file, and not the key itself")
	} else if err != nil {
		return nil, fmt.Errorf("--key-file: %w", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Mode().Perm()&0o006 != 0 {
		return nil, fmt.Errorf("--key-file: other users can read or change %s; run: chmod 600 %[1]s", path)
	}
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxFileBytes+1), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("--key-file: %w", err)
	}
	var keys Keys
	for number, line := range strings.Split(string(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key, err := hex.DecodeString(line)
		if err != nil || len(key) != keyBytes {
			return nil, fmt.Errorf("--key-file: line %d of %s is not a key; make one with: snowflaked keygen", number+1, path)
		}
		if !slices.ContainsFunc(keys, func(known []byte) bool { return bytes.Equal(known, key) }) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 || len(keys) > maxKeys {
		return nil, fmt.Errorf("--key-file: %s has %d keys, and needs one, or two while the key is being changed; make one with: snowflaked keygen", path, len(keys))
	}
	return keys, nil
}
