// Package scope is what a fragment of Go in the docs may take for granted: these
// imports, and the names that stand for the reader's own.
package scope

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/config"
	"github.com/ferry/ferry/core/conformance"
	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/ferrytest"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/middleware"
	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/middleware/dedup/deduptest"
	"github.com/ferry/ferry/middleware/otel"
	"github.com/ferry/ferry/middleware/outbox"
	"github.com/ferry/ferry/rpc"
)

type (
	Order struct{ Customer string }
	Item  struct{ SKU string }
	Quote struct{ Cents int }
)

var (
	ctx    context.Context
	err    error
	t      *testing.T
	logger *slog.Logger
	db     *sql.DB
	url    string

	bus    *core.Bus
	router *core.Router
	client *rpc.Client
	target conformance.Target

	work, bill core.Handler
	body       []byte
	customerID string
	order      Order
	item       Item
)

var (
	ship         func(context.Context, Order) error
	startService func(*core.Bus)
	newStore     func(*testing.T) dedup.Store
	dial         func(ctx context.Context, cfg *driver.Config, heartbeat time.Duration) (driver.Driver, error)
)
