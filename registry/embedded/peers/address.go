// Package peers is how hosts find the members of the built-in cluster, and how members find each other.
// Each member answers for itself on its Raft port, also while it has no data or no quorum.
package peers

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// DefaultPort carries etcd's API. The next one carries Raft.
const DefaultPort = 7380

// maxAddresses is far more members than Raft is good for.
const maxAddresses = 32

// Address is a member's host and port, in one spelling.
type Address string

var hostName = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9])?$`)

// ParseAddress reads host[:port].
func ParseAddress(text string) (Address, error) {
	given := strings.ToLower(strings.TrimSpace(text))
	host, portText, err := net.SplitHostPort(given)
	if err != nil {
		host, portText = strings.Trim(given, "[]"), strconv.Itoa(DefaultPort)
	}
	host = strings.TrimSuffix(host, ".")
	ip, notIP := netip.ParseAddr(host)
	if notIP == nil {
		host = ip.Unmap().String()
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 || port == 65535 || ip.IsUnspecified() || notIP != nil && !hostName.MatchString(host) {
		return "", fmt.Errorf("%.80q is not an address such as 10.0.0.1 or ids1.example.com:%d", text, DefaultPort)
	}
	return Address(net.JoinHostPort(host, strconv.FormatUint(port, 10))), nil
}

// ParseList reads addresses with commas or spaces between them, and sorts them.
func ParseList(text string) (list []Address, err error) {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		address, err := ParseAddress(item)
		if err != nil {
			return nil, err
		}
		list = append(list, address)
	}
	if list = Union(list); len(list) == 0 || len(list) > maxAddresses {
		return nil, fmt.Errorf("it needs from 1 to %d addresses", maxAddresses)
	}
	return list, nil
}

// Union returns each address of the lists once, in order.
func Union(lists ...[]Address) []Address {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// Join lists addresses for people.
func Join(list []Address) string {
	words := make([]string, len(list))
	for n, address := range list {
		words[n] = string(address)
	}
	return strings.Join(words, ",")
}

// Host returns the address without its port.
func (a Address) Host() string {
	host, _, _ := net.SplitHostPort(string(a))
	return host
}

// Port returns that of etcd's API.
func (a Address) Port() int {
	_, text, _ := net.SplitHostPort(string(a))
	port, _ := strconv.Atoi(text)
	return port
}

func (a Address) offset(by int) string { return net.JoinHostPort(a.Host(), strconv.Itoa(a.Port()+by)) }

// ClientURL is where the member serves etcd's API.
func (a Address) ClientURL() string { return "https://" + string(a) }

// PeerURL is where it serves Raft, and answers for itself.
func (a Address) PeerURL() string { return "https://" + a.offset(1) }

// OfPeerURL undoes PeerURL.
func OfPeerURL(url string) Address {
	return Address(Address(strings.TrimPrefix(url, "https://")).offset(-1))
}
