    timeout: 45m
    workdir: code
    volumes: [{ name: data, size: 1GB, mount: "/my, data" }]
    env: { HIDDEN: { env: SECRET }, MODE: a }
    files:
      - { path: "/my, data/note", content: "note\n" }
      - { path: /etc/app.conf, content: "conf\n" }
    container:
      image: localhost:5000/lab/small:1
      shm_size: 1GB
      registry: { username: me, password: { env: SECRET } }
    setup: echo "$REMUDA_NODE" >>/setups; echo "it is $HIDDEN"
    start: trap 'echo start was ended; exit' TERM; setsid sleep 7000 & wait
