package brokers

import (
	"net/url"
	"regexp"
)

var postgresSpec = spec{
	image: "postgres:18.6",
	user:  "postgres",
	url: url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(Admin.Name, Admin.Password),
		Path:     "/postgres",
		RawQuery: "sslmode=disable",
	},
	ports:        map[Endpoint]int{Plain: 5432},
	standardPort: 5432,
	ready:        regexp.MustCompile(`database system is ready to accept connections`),
}

var redisSpec = spec{
	image:        "redis:8.8.0",
	user:         "redis",
	url:          url.URL{Scheme: "redis"},
	ports:        map[Endpoint]int{Plain: 6379},
	standardPort: 6379,
	ready:        regexp.MustCompile(`Ready to accept connections`),
}
