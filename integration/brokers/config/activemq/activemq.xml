{{$limits := "maximumConnections=1000&amp;wireFormat.maxFrameSize=10485760" -}}
<!-- The distribution's settings, so no scheduler, plus AMQP, TLS and accounts. -->
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
                           http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="localhost"
          dataDirectory="/opt/apache-activemq/data" advisorySupport="{{not .Tuned}}" useJmx="{{.Stock}}">
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          {{if .Tuned}}<policyEntry queue=">" producerFlowControl="true"/>{{end}}
          <policyEntry topic=">">
            <pendingMessageLimitStrategy>
              <constantPendingMessageLimitStrategy limit="1000"/>
            </pendingMessageLimitStrategy>
          </policyEntry>
        </policyEntries>
      </policyMap>
    </destinationPolicy>

    <managementContext>
      <managementContext createConnector="false"/>
    </managementContext>

    <persistenceAdapter>
      <kahaDB directory="/opt/apache-activemq/data/kahadb"/>
    </persistenceAdapter>

    <plugins>
      <simpleAuthenticationPlugin anonymousAccessAllowed="true" anonymousGroup="admins">
        <users>
          <authenticationUser username="{{.Admin.Name}}" password="{{.Admin.Password}}" groups="admins"/>
          <authenticationUser username="{{.Limited.Name}}" password="{{.Limited.Password}}" groups="users"/>
        </users>
      </simpleAuthenticationPlugin>
      <authorizationPlugin>
        <map>
          <authorizationMap>
            <authorizationEntries>
              <authorizationEntry queue=">" read="admins,users" write="admins,users" admin="admins"/>
              <authorizationEntry topic=">" read="admins,users" write="admins,users" admin="admins"/>
              <!-- Clients create advisory topics just by connecting and attaching. -->
              <authorizationEntry topic="ActiveMQ.Advisory.>" read="admins,users" write="admins,users" admin="admins,users"/>
            </authorizationEntries>
          </authorizationMap>
        </map>
      </authorizationPlugin>
    </plugins>

    <sslContext>
      <sslContext keyStore="file:/etc/ferry/keystore.p12" keyStoreType="pkcs12" keyStorePassword="{{.KeyStorePassword}}"
                  trustStore="file:/etc/ferry/truststore.p12" trustStoreType="pkcs12" trustStorePassword="{{.KeyStorePassword}}"/>
    </sslContext>

    <systemUsage>
      <systemUsage>
        <memoryUsage>
          <memoryUsage percentOfJvmHeap="70"/>
        </memoryUsage>
      </systemUsage>
    </systemUsage>

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://0.0.0.0:{{.ContainerPort "openwire"}}?{{$limits}}"/>
      <transportConnector name="amqp" uri="amqp://0.0.0.0:{{.ContainerPort "plain"}}?{{$limits}}"/>
      <transportConnector name="amqp-jms" uri="amqp://0.0.0.0:{{.ContainerPort "jms"}}?transport.transformer=jms&amp;{{$limits}}"/>
      <transportConnector name="amqp-tls" uri="amqp+ssl://0.0.0.0:{{.ContainerPort "tls"}}?{{$limits}}"/>
      <transportConnector name="amqp-mtls" uri="amqp+ssl://0.0.0.0:{{.ContainerPort "mtls"}}?needClientAuth=true&amp;{{$limits}}"/>
    </transportConnectors>
  </broker>
</beans>
