infra_name: hosted
user_id: ada@example.org
nodes:
  - { name: sigma, type: sigma }
  - { name: broker, type: broker }
  - { name: box, type: box }
