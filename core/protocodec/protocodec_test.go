package protocodec_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/protocodec"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	ctx := context.Background()
	bus, err := core.Open(ctx, "mem://")
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close(ctx)

	names, done := core.Queue("names"), make(chan struct{})
	router := core.NewRouter(bus)
	router.Handle(names, core.TypedWith(protocodec.Codec, func(_ context.Context, name *wrapperspb.StringValue, m *core.Message) error {
		fmt.Println(name.GetValue(), m.Headers[core.HeaderContentType])
		close(done)
		return nil
	}))
	if err := router.Start(ctx); err != nil {
		log.Fatal(err)
	}
	publisher := core.TypedPublisher[*wrapperspb.StringValue]{Publisher: bus, To: names, Codec: protocodec.Codec}
	if err := publisher.Publish(ctx, wrapperspb.String("Ada")); err != nil {
		log.Fatal(err)
	}
	<-done
	// Output: Ada application/protobuf
}

func TestRoundTrip(t *testing.T) {
	for _, want := range []*wrapperspb.StringValue{wrapperspb.String("x"), {}} {
		data, err := protocodec.Codec.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		var allocated *wrapperspb.StringValue
		if err := protocodec.Codec.Unmarshal(data, &allocated); err != nil || !proto.Equal(allocated, want) {
			t.Errorf("got %v, %v; want %v", allocated, err, want)
		}
		given := wrapperspb.String("old")
		if err := protocodec.Codec.Unmarshal(data, given); err != nil || !proto.Equal(given, want) {
			t.Errorf("got %v, %v; want %v", given, err, want)
		}
	}
}

func TestWrongTypes(t *testing.T) {
	if _, err := protocodec.Codec.Marshal("text"); err == nil {
		t.Error("a string was encoded")
	}
	for _, v := range []any{nil, 1, new(int), new(*int), new(proto.Message), (*wrapperspb.StringValue)(nil)} {
		if err := protocodec.Codec.Unmarshal(nil, v); err == nil {
			t.Errorf("decoded into %T", v)
		}
	}
}

func TestADamagedBodyIsPermanent(t *testing.T) {
	h := core.TypedWith(protocodec.Codec, func(context.Context, *wrapperspb.StringValue, *core.Message) error { return nil })
	if err := h(t.Context(), &core.Message{Body: []byte{0xff}}); !core.IsPermanent(err) {
		t.Errorf("got %v", err)
	}
}
