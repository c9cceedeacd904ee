// This example draws one ID, then three, with the Go client.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"snowflaked/api/client"
)

func main() {
	snowflaked := client.New(client.Options{}) // finds the socket, and reads SNOWFLAKED_SOCKET
	defer snowflaked.Close()
	if err := printIDs(context.Background(), snowflaked, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func printIDs(ctx context.Context, snowflaked *client.Client, out io.Writer) error {
	id, err := snowflaked.Next(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, id)

	ids, err := snowflaked.NextN(ctx, 3)
	for _, id := range ids {
		fmt.Fprintln(out, id)
	}
	return err
}
