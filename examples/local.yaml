# A head and three workers on this machine. It needs no account and costs nothing.
#
#   remuda up -f examples/local.yaml
#   remuda logs -f examples/local.yaml head-0
#   remuda down -f examples/local.yaml

fleet: hello

pools:
  # Greets each worker that connects, by name.
  head:
    from: [{ cloud: local }]
    setup: |
      rustc -o head - <<'EOF'
      use std::io::{BufRead, BufReader, Result, Write};
      use std::net::TcpListener;

      fn main() -> Result<()> {
          for caller in TcpListener::bind((env!("REMUDA_PRIVATE_IP"), 7878))?.incoming() {
              let mut caller = caller?;
              if let Some(Ok(name)) = BufReader::new(&caller).lines().next() {
                  println!("{name} is here");
                  writeln!(caller, "welcome, {name}")?;
              }
          }
          Ok(())
      }
      EOF
    start: ./head
    ready: { port: 7878 }

  # Each worker connects to the head every ten seconds, and is ready once the head has answered it.
  workers:
    count: 3
    after: [head]
    from: [{ cloud: local }]
    setup: |
      rustc -o call - <<'EOF'
      use std::io::{Result, Write, copy, stdout};
      use std::net::TcpStream;

      fn main() -> Result<()> {
          let mut head = TcpStream::connect("{{ pools.head.private_ips[0] }}:7878")?;
          writeln!(head, env!("REMUDA_NODE"))?;
          copy(&mut head, &mut stdout()).map(drop)
      }
      EOF
    start: |
      while ./call | tee -a answers; do sleep 10; done
    ready:
      command: grep "welcome, $REMUDA_NODE" answers
