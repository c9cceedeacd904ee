// This example draws one ID, then three, with the Go client.
package main

import (
	"context"
	"fmt"
	"log"

	"snowflaked/api/client"
)

func main() {
	if err := printIDs(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func printIDs(ctx context.Context) error {
	snowflaked := client.New(client.Options{}) // finds the socket, and reads SNOWFLAKED_SOCKET
	defer snowflaked.Close()

	id, err := snowflaked.Next(ctx)
	if err != nil {
		return err
	}
	fmt.Println(id)

	ids, err := snowflaked.NextN(ctx, 3)
	for _, id := range ids {
		fmt.Println(id)
	}
	return err
}
