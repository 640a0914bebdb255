infra_name: shop
user_id: ada@example.org
variables: { greeting: "it's open" }
nodes:
  - &D { name: database, type: database }
  - &W { name: web, type: web }
  - &P { name: probe, type: probe }
dependencies: [[*W, *D], [*P, *W]]
