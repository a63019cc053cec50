// Package all registers every backend, for a program whose URL may name any.
package all

import (
	// Each registers its schemes.
	_ "github.com/ferry/ferry/drivers/activemq"
	_ "github.com/ferry/ferry/drivers/builtin/file"
	_ "github.com/ferry/ferry/drivers/builtin/mem"
	_ "github.com/ferry/ferry/drivers/builtin/remote"
	_ "github.com/ferry/ferry/drivers/kafka"
	_ "github.com/ferry/ferry/drivers/rabbitmq"
	_ "github.com/ferry/ferry/drivers/rocketmq"
)
