package frame

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

var payloads = []string{"first", "the second", "3"}

func whole() (data []byte, ends []int) {
	for _, payload := range payloads {
		data = Append(data, []byte(payload))
		ends = append(ends, len(data))
	}
	return data, ends
}

func readAll(data []byte) (read []string, last error) {
	for payload, err := range Read(bytes.NewReader(data)) {
		if last = err; err == nil {
			read = append(read, string(payload))
		}
	}
	return read, last
}

func TestFileThatIsCutAnywhereGivesItsWholeFrames(t *testing.T) {
	data, ends := whole()
	for size := range len(data) + 1 {
		count, atAnEnd := slices.BinarySearch(ends, size)
		if atAnEnd {
			count++
		}
		read, err := readAll(data[:size])
		if torn := size > 0 && !atAnEnd; !slices.Equal(read, payloads[:count]) || errors.Is(err, ErrDamaged) != torn {
			t.Errorf("%d bytes give %q, %v", size, read, err)
		}
	}
}

func TestNothingIsReadPastAWrongByte(t *testing.T) {
	data, ends := whole()
	for n := range data {
		damaged := slices.Clone(data)
		damaged[n] ^= 0x20
		count, _ := slices.BinarySearch(ends, n+1)
		if read, err := readAll(damaged); !slices.Equal(read, payloads[:count]) || !errors.Is(err, ErrDamaged) {
			t.Errorf("byte %d gives %q, %v", n, read, err)
		}
	}
}

// A power cut can leave a file that has grown, and has none of its new data.
func TestZerosAreNoFrame(t *testing.T) {
	data, _ := whole()
	if read, err := readAll(append(data, make([]byte, 64)...)); !slices.Equal(read, payloads) || !errors.Is(err, ErrDamaged) {
		t.Error(read, err)
	}
}
