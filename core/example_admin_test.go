package core_test

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/core"
)

func ExampleBus_Purge() {
	bus := exampleBus()
	defer bus.Close(ctx)
	check(bus.Publish(ctx, jobs, &core.Message{}, &core.Message{}))
	before, err := bus.Inspect(ctx, jobs)
	check(err)

	check(bus.Purge(ctx, jobs))
	after, err := bus.Inspect(ctx, jobs)
	check(err)
	fmt.Println("backlog", before.Backlog, "then", after.Backlog)
	// Output: backlog 2 then 0
}

func ExampleBus_Delete() {
	bus := exampleBus()
	defer bus.Close(ctx)
	sub, err := bus.Subscribe(ctx, jobs)
	check(err)
	fmt.Println("in use:", errors.Is(bus.Delete(ctx, jobs), core.ErrInUse))

	check(sub.Close(ctx))
	check(bus.Delete(ctx, jobs))
	_, err = bus.Inspect(ctx, jobs)
	fmt.Println("gone:", errors.Is(err, core.ErrNotFound))
	// Output:
	// in use: true
	// gone: true
}
