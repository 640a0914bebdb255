resource:
  - type: ec2
    auth_data: { accesskey: hush-access, secretkey: hush-secret }
  - type: nova
    auth_data: { username: hush-user, password: hush-password }
  - type: nova
    name: partner
    auth_data: { type: voms, proxy: /hush-proxy }
  - type: azure_vm
    auth_data: &azure
      { tenant_id: hush-tenant, client_id: hush-client, client_secret: hush-azure, subscription_id: hush-subscription }
  - type: azure_aci
    auth_data: *azure
  - type: cloudsigma
    auth_data: { email: hush@example.org, password: hush-sigma, "password:hush-typo" }
config_management:
  - type: chef
    auth_data: { client_name: hush-chef, client_key: hush-key }
