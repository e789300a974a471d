/** Faults of processes and machines. */
import type { Fault, FaultContext } from './fault-context.ts';
import type { Machine } from './machine.ts';

function crashMachines(context: FaultContext, machines: readonly Machine[], isPowerLoss: boolean): boolean {
  if (!context.permitsExit(machines)) return false;
  for (const machine of machines) {
    if (isPowerLoss) machine.cutPower();
    else machine.kill();
    context.scheduleStart(machine);
  }
  return true;
}

export const PROCESS_FAULTS: Record<string, Fault> = {
  kill: (context, machine) => crashMachines(context, [machine], false),
  'kill-all': (context) => crashMachines(context, context.cluster.machines, false),
  'power-loss': (context, machine) => crashMachines(context, [machine], true),
  'power-loss-all': (context) => crashMachines(context, context.cluster.machines, true),

  /** The node stays down until it is next picked for a fault. */
  'kill-without-restart'(context, machine) {
    if (!context.permitsExit([machine])) return false;
    machine.kill();
    return true;
  },

  /** SIGTERM, and SIGKILL after a grace period. */
  async stop(context, machine) {
    const { scheduler, random } = context.cluster;
    const { process } = machine;
    if (!context.permitsExit([machine])) return false;
    machine.requestStop();
    await scheduler.waitUntil(() => !process?.isAlive, random.pickItem([20, 300, 2000]));
    machine.kill();
    context.scheduleStart(machine);
    return true;
  },

  'change-address'(context, machine) {
    const { cluster } = context;
    if (!context.permitsExit([machine])) return false;
    machine.kill();
    if (cluster.random.nextBoolean()) machine.cutPower();
    machine.address = cluster.allocateAddress();
    machine.start();
    return true;
  },

  pause({ cluster: { random } }, machine) {
    machine.process?.block(random.nextInteger(random.pickItem([700, 4000])));
  },

  'slow-read'({ cluster }, machine) {
    void cluster.send(machine, 'SLOW-READ', cluster.random.nextInteger(4000));
  },

  'slow-write'({ cluster }, machine) {
    void cluster.send(machine, 'SLOW-WRITE', cluster.random.nextInteger(2500));
  },

  'slow-script'({ cluster, workload }) {
    workload.startSlowScript(cluster.random.nextInteger(cluster.random.pickItem([300, 3000])));
  },
};
