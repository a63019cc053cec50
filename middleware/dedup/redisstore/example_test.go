package redisstore_test

import (
	"github.com/redis/go-redis/v9"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/middleware/dedup/redisstore"
)

// This is compiled but not run: the store's tests need a server, and are in
// integration/stores.
func Example() {
	var router *core.Router // from core.NewRouter

	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()
	router.Use(dedup.New(redisstore.New(client, redisstore.WithPrefix("billing:dedup:"))))
}
