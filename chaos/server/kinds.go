package server

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
)

var jetStream = recipe{
	url:      "nats://%s",
	defaults: map[string]string{"sync_interval": "always"},
	reserved: regexp.MustCompile(`^(store|store_?dir|include)$`),
	welcome:  regexp.MustCompile(`^INFO `),
	version:  regexp.MustCompile(`Version: +(\S+)`),
	plan: func(at site) (plan, error) {
		bin, err := program("nats-server")
		return plan{
			files: map[string]string{"nats.conf": "jetstream {\n" + at.config("%s: %s") + "}\n"},
			run:   []string{bin, "-c", "nats.conf", "-a", "127.0.0.1", "-p", at.ports[0], "-sd", at.dir},
		}, err
	},
}

var redis = recipe{
	url:      "redis://%s",
	defaults: map[string]string{"appendonly": "yes", "appendfsync": "always", "save": `""`},
	reserved: regexp.MustCompile(`^(bind|(tls-)?port|unixsocket|dir|daemonize|pidfile|logfile|include|replicaof|slaveof|cluster-(port|config-file|announce-.*))$`),
	hello:    "PING\r\n",
	welcome:  regexp.MustCompile(`^(\+PONG|-NOAUTH)`),
	version:  regexp.MustCompile(`version=([\d.]+)`),
	plan: func(at site) (plan, error) {
		bin, err := program("redis-server")
		fixed := []string{"bind 127.0.0.1", "port " + at.ports[0]}
		if _, ok := at.settings["cluster-enabled"]; ok {
			fixed = append(fixed, "cluster-port "+at.ports[1]) // which needs Redis 7.0
		}
		return plan{
			files: map[string]string{"redis.conf": at.config("%s %s", fixed...)},
			run:   []string{bin, "./redis.conf"},
		}, err
	},
}

var postgres = recipe{
	url:         "postgres://postgres@%s/postgres?sslmode=disable",
	defaults:    map[string]string{"max_connections": "400"}, // each broker of each test has a pool
	reserved:    regexp.MustCompile(`^(listen.addresses|port|unix.socket.directories|data.directory|(config|hba|ident|external.pid).file|log.directory)$`),
	hello:       "\x00\x00\x00\x17\x00\x03\x00\x00user\x00postgres\x00\x00", // StartupMessage
	welcome:     regexp.MustCompile(`^R`),
	version:     regexp.MustCompile(`starting PostgreSQL ([\d.]+)`),
	detaches:    true,
	refusesRoot: true,
	plan: func(at site) (plan, error) {
		bin, err := program("postgres")
		_, pgrepErr := program("pgrep")
		initdb := filepath.Join(filepath.Dir(bin), "initdb")
		return plan{
			format: []string{initdb, "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale", "C", "--no-sync"},
			run:    slices.Concat([]string{bin, "-D", "data", "-h", "127.0.0.1", "-p", at.ports[0], "-k", ""}, at.each("--%s=%s")),
		}, cmp.Or(err, pgrepErr)
	},
}

var rabbitMQ = recipe{
	url:      "amqp://guest:guest@%s/",
	reserved: regexp.MustCompile(`^(listeners|distribution|cluster_formation)\.|^log\.(dir|file)$`),
	hello:    "AMQP\x00\x00\x09\x01",
	welcome:  regexp.MustCompile(`^\x01\x00\x00`), // a method frame on channel 0
	version:  regexp.MustCompile(`RabbitMQ (\d[\d.]+)`),
	plan: func(at site) (plan, error) {
		// Debian's script on PATH is a wrapper that changes user or refuses.
		bin, err := find("rabbitmq-server", programDirs(), "../lib/rabbitmq/bin/rabbitmq-server", "../lib/rabbitmq/sbin/rabbitmq-server")
		if err != nil {
			bin, err = program("rabbitmq-server")
		}
		epmd, epmdErr := program("epmd")
		env := []string{
			"RABBITMQ_NODENAME=ackward@localhost",
			"RABBITMQ_LOGS=-",
			"RABBITMQ_DIST_PORT=" + at.ports[1],
			"ERL_EPMD_PORT=" + at.ports[2],
			"ERL_EPMD_ADDRESS=127.0.0.1",
			// Schedulers that spin while idle take the cores from the clients.
			"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none",
		}
		for name, file := range map[string]string{
			"CONFIG_FILE": "rabbitmq.conf", "CONF_ENV_FILE": "env.conf", "ADVANCED_CONFIG_FILE": "advanced.config",
			"ENABLED_PLUGINS_FILE": "plugins", "MNESIA_BASE": "data", "LOG_BASE": "log", "PID_FILE": "pid",
		} {
			env = append(env, "RABBITMQ_"+name+"="+filepath.Join(at.dir, file))
		}
		return plan{
			files:    map[string]string{"rabbitmq.conf": at.config("%s = %s", "listeners.tcp.1 = "+loopback(at.ports[0]))},
			env:      env,
			sidekick: []string{epmd},
			run:      []string{bin},
		}, cmp.Or(err, epmdErr)
	},
}

var kafka = recipe{
	url: "kafka://%s",
	defaults: map[string]string{
		"log.flush.interval.messages":      "1",
		"group.initial.rebalance.delay.ms": "0",
		"group.min.session.timeout.ms":     "1000",
		// A restarted broker must wait out the session of the killed one.
		"broker.session.timeout.ms":    "2000",
		"broker.heartbeat.interval.ms": "200",
		// One node can hold only one replica.
		"offsets.topic.num.partitions":                     "1",
		"offsets.topic.replication.factor":                 "1",
		"transaction.state.log.num.partitions":             "1",
		"transaction.state.log.replication.factor":         "1",
		"transaction.state.log.min.isr":                    "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
	},
	reserved:   regexp.MustCompile(`listener|^(metadata\.)?log\.dirs?$|^controller\.quorum\.(voters|bootstrap)|^(process\.roles|node\.id)$`),
	hello:      "\x00\x00\x00\x0a\x00\x12\x00\x00ackw\xff\xff", // ApiVersions, with "ackw" as its correlation id
	welcome:    regexp.MustCompile(`ackw\x00\x00`),
	version:    regexp.MustCompile(`Kafka version: (\S+)`),
	advertises: true,
	plan: func(at site) (plan, error) {
		jar, err := find("Kafka", installDirs(), "kafka/kafka_2.13-*.jar")
		java, javaErr := program("java")
		jvm := []string{
			java, "-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.io.tmpdir=" + at.dir,
			"-Dorg.slf4j.simpleLogger.showDateTime=true", "-cp", filepath.Join(filepath.Dir(jar), "*"),
		}
		direct, controller := loopback(at.ports[0]), loopback(at.ports[2])
		return plan{
			// A client is told to use the advertised address of the listener
			// that it came in by, so one that came by the proxy stays behind it.
			files: map[string]string{"server.properties": at.config("%s=%s",
				"process.roles=broker,controller",
				"node.id=1",
				"log.dirs=data",
				"listeners=DIRECT://"+direct+",PROXIED://"+loopback(at.ports[1])+",CONTROLLER://"+controller,
				"advertised.listeners=DIRECT://"+direct+",PROXIED://"+at.proxy+",CONTROLLER://"+controller,
				"listener.security.protocol.map=DIRECT:PLAINTEXT,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT",
				"inter.broker.listener.name=DIRECT",
				"controller.listener.names=CONTROLLER",
				"controller.quorum.voters=1@"+controller,
			)},
			format: slices.Concat(jvm, []string{"-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "-t", "ackward0ackward0ackwag", "-c", "server.properties"}),
			run:    slices.Concat(jvm, []string{"kafka.Kafka", "server.properties"}),
		}, cmp.Or(err, javaErr)
	},
}
