// Command drawer is the load in the guest test. It makes a new connection for every ID and
// never retries, so that one refused connection shows. It prints each outcome on a line.
package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"snowflaked/api"
)

func main() {
	for range time.Tick(20 * time.Millisecond) {
		fmt.Println(draw())
	}
}

func draw() string {
	conn, err := net.Dial("unix", api.SystemSocket)
	if err != nil {
		return "unreachable " + err.Error()
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "*1\r\n$6\r\nNEXTID\r\n"); err != nil {
		return "dropped " + err.Error()
	}
	reply := bufio.NewScanner(conn)
	if reply.Scan() && strings.HasPrefix(reply.Text(), "-") {
		return "refused " + reply.Text()[1:]
	}
	if !reply.Scan() {
		return fmt.Sprint("dropped ", reply.Err())
	}
	return "id " + reply.Text()
}
