package brokers

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"time"

	"github.com/IBM/sarama"
)

var kafkaSpec = spec{
	image:        "apache/kafka:4.4.0",
	url:          url.URL{Scheme: "kafka"},
	ports:        map[Endpoint]int{Plain: 9094, backend: 9095, TLS: 9096, MTLS: 9097, SASL: 9098, SASLTLS: 9099},
	standardPort: 9092,
	ready:        regexp.MustCompile(`Kafka Server started`),
	route:        routeTo(backend), // a listener that advertises the proxy's port
	provision:    grantKafkaRights,
}

// UnsecuredJWT returns an OAUTHBEARER token that Kafka accepts as the user for an hour.
func UnsecuredJWT(u User) string {
	now := time.Now()
	claims, _ := json.Marshal(struct { // Strings and integers always encode.
		Subject  string `json:"sub"`
		IssuedAt int64  `json:"iat"`
		Expires  int64  `json:"exp"`
	}{u.Name, now.Add(-time.Minute).Unix(), now.Add(time.Hour).Unix()})
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}

// grantKafkaRights gives Limited its ACLs. Kafka's own tool would cost a JVM start.
func grantKafkaRights(_ context.Context, b *Broker) error {
	admin, err := sarama.NewClusterAdmin([]string{b.Addr(Plain)}, sarama.NewConfig())
	if err != nil {
		return fmt.Errorf("grant rights: %w", err)
	}
	defer admin.Close()

	allow := func(kind sarama.AclResourceType, operations ...sarama.AclOperation) *sarama.ResourceAcls {
		acls := &sarama.ResourceAcls{Resource: sarama.Resource{
			ResourceType:        kind,
			ResourceName:        "*",
			ResourcePatternType: sarama.AclPatternLiteral,
		}}
		for _, operation := range operations {
			acls.Acls = append(acls.Acls, &sarama.Acl{
				Principal:      "User:" + Limited.Name,
				Host:           "*",
				Operation:      operation,
				PermissionType: sarama.AclPermissionAllow,
			})
		}
		return acls
	}
	err = admin.CreateACLs([]*sarama.ResourceAcls{
		allow(sarama.AclResourceTopic, sarama.AclOperationRead, sarama.AclOperationWrite, sarama.AclOperationDescribe),
		allow(sarama.AclResourceGroup, sarama.AclOperationRead, sarama.AclOperationDescribe),
	})
	if err != nil {
		return fmt.Errorf("grant rights: %w", err)
	}
	return nil
}
