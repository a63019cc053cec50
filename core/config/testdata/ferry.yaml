url: mem://
options:
  namespace: shop
  shards: 8

declare:
  - topic:orders:billing
  - queue:jobs

routes:
  topic:orders:billing:
    concurrency: 32
    backoff: {attempts: 2, initial: 10ms, max: 1m}
  queue:jobs:
    priorities: true
    prefetch: 64
