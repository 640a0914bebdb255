infra_name: Render-Farm
user_id: ada@example.org

variables:
  release: 3.10
  queue_password: hush-variable

nodes:
  - &Q
    name: queue
    type: queue_node
  - &W
    name: render-worker
    type: worker_node
    scaling: { min: 2, max: 8 }
    variables:
      queue: queue
      threads: 16
  - &M
    name: monitor
    type: worker_node
    filter: { type: nova }
    variables: { queue: queue, threads: 1 }
    scalling: { min: 3 }

dependencies:
  - connection: [*W, *Q]
    mappings: [[fqdn, queue.host]]
  - [*M, *W]
