"""`shoal scheduler`."""

import gc
import os

from shoal.api.home import DEFAULT_HOME
from shoal.cli import options


def scheduler(
    namespace: options.NamespaceOption = DEFAULT_HOME,
    listen: options.Listen = options.DEFAULT_LISTEN,
    protect_metrics: options.ProtectMetrics = False,
    no_leader_elect: options.NoLeaderElect = False,
    log_level: options.LogLevelOption = options.LogLevel.INFO,
    parallelism: options.Parallelism = None,
    qps: options.Qps = None,
    burst: options.Burst = None,
) -> None:
    """Run the scheduler. In a cluster, the operator starts it for you."""
    from shoal.telemetry.logs import logged_process

    with logged_process(log_level):
        gc.disable()  # Imports make little garbage, and searching for it delays the first bind.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's would spin, and never be used.
        import uvloop

        from shoal.kube.client_import import import_client_lazily

        import_client_lazily()
        from shoal.scheduler.options import SchedulerOptions
        from shoal.scheduler.process import run_scheduler

        gc.freeze()
        gc.enable()
        settings = SchedulerOptions(
            namespace=namespace,
            listen=listen,
            protect_metrics=protect_metrics,
            leader_elect=not no_leader_elect,
            parallelism=parallelism,
            qps=qps,
            burst=burst,
        )
        uvloop.run(run_scheduler(settings))
