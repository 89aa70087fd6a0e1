"""Two raylets with a core each. Prints their address, and kills the second when a line comes in."""

import sys

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}
    checks = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
    cluster = Cluster(True, head_node_args=node | {"include_dashboard": False, "_system_config": checks})
    second = cluster.add_node(**node)
    print("address", cluster.address, flush=True)
    sys.stdin.readline()
    second.kill_all_processes(check_alive=False, allow_graceful=False)
    sys.stdin.readline()
