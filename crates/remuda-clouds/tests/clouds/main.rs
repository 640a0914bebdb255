//! Each driver, in what the shared suite cannot know of its cloud.

mod azure;
mod by_hand;
mod canned;
mod choices;
mod cloudbroker;
mod cloudsigma;
mod containers;
mod digitalocean;
mod ec2;
mod gcp;
mod http;
mod kinds;
mod kit;
mod lambda;
mod lent;
mod local;
mod nebius;
mod openstack;
mod qemu;
mod runpod;
mod ssh;
mod vast;
mod verda;
