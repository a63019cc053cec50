// Package rocketmq tests the RocketMQ driver on real brokers.
package rocketmq
