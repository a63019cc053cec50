package kafka

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"github.com/ferry/ferry/core/driver"
)

var mechanisms = map[string]sarama.SASLMechanism{
	"scram-sha-512": sarama.SASLTypeSCRAMSHA512,
	"scram-sha-256": sarama.SASLTypeSCRAMSHA256,
	"plain":         sarama.SASLTypePlaintext,
	"oauthbearer":   sarama.SASLTypeOAuth,
}

// chooseMechanism checks the option sasl against the credentials at hand.
func chooseMechanism(cfg *driver.Config, option sarama.SASLMechanism) (sarama.SASLMechanism, error) {
	given, hasUser := cfg.Text("sasl") != "", cfg.User+cfg.Password != ""
	switch {
	case cfg.Token != nil && (hasUser || given && option != sarama.SASLTypeOAuth):
		return "", invalidURL("with a token callback, leave out the user, the password and the option sasl")
	case cfg.Token != nil:
		return sarama.SASLTypeOAuth, nil
	case option == sarama.SASLTypeOAuth:
		return "", invalidURL("sasl=oauthbearer needs a token callback: core.WithToken")
	case !given && !hasUser:
		return "", nil
	case cfg.User == "" || cfg.Password == "":
		return "", invalidURL("SASL needs both parts of kafka://user:password@host")
	}
	return option, nil
}

// configureSASL sets up one connection, which lives as long as ctx.
func configureSASL(ctx context.Context, conf *sarama.Config, cfg *driver.Config, mechanism sarama.SASLMechanism) {
	sasl := &conf.Net.SASL
	sasl.Enable, sasl.Mechanism = mechanism != "", mechanism
	sasl.User, sasl.Password = cfg.User, cfg.Password
	sasl.TokenProvider = tokenProvider(func() (string, error) { return cfg.Token(ctx) })
	sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient {
		if mechanism == sarama.SASLTypeSCRAMSHA256 {
			return &scramClient{hash: scram.SHA256}
		}
		return &scramClient{hash: scram.SHA512}
	}
}

type tokenProvider func() (string, error)

func (p tokenProvider) Token() (*sarama.AccessToken, error) {
	token, err := p()
	if err != nil {
		return nil, fmt.Errorf("get a token: %w", err)
	}
	return &sarama.AccessToken{Token: token}, nil
}

type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

// Begin skips SASLprep, as Kafka does.
func (c *scramClient) Begin(user, password, authzID string) error {
	client, err := c.hash.NewClientUnprepped(user, password, authzID)
	if err != nil {
		return err
	}
	c.ClientConversation = client.NewConversation()
	return nil
}
