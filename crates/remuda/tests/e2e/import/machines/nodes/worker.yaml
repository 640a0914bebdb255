#cloud-config
write_files:
  # Read by the worker at every start.
  - path: /etc/farm.conf
    permissions: '0600'
    content: |
      queue={{getprivip(variables.queue)}}
      password={{variables.queue_password}}
      threads={{variables.threads}}
runcmd:
  - pip install farm=={{variables.release}}
  - docker ps --format '{% raw %}{{.Names}}{% endraw %}'
