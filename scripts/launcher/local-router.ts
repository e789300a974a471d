/** The router of a local cluster. It runs in the otherwise idle launcher process, which saves a process start. */
import { PROXY_DEFAULTS } from '../../router/defaults.ts';
import { RouterProxy } from '../../router/proxy/proxy.ts';
import { UserError } from '../terminal/user-error.ts';
import { loadAuthOptions, loadListenerTlsOptions } from './credentials.ts';
import { type ClusterPlan, getConnectHost } from './plan.ts';
import { limitRouterClients } from './router-limits.ts';

/** The nodes must be listening, but need not have formed a cluster yet. */
export function startLocalRouter(plan: ClusterPlan, port: number): Promise<RouterProxy> {
  const host = getConnectHost(plan);
  return RouterProxy.start({
    backend: { seeds: [{ host, port: plan.basePort }], ...loadAuthOptions(plan) },
    port,
    bind: [host],
    tls: loadListenerTlsOptions(plan),
    protectedMode: plan.settings['protected-mode']?.toLowerCase() !== 'no',
    maxClients: limitRouterClients(PROXY_DEFAULTS.maxClients),
    log: console.error,
  }).catch((error: Error) => {
    throw new UserError(
      `The router did not start: ${error.message} Set router-port to off in ${plan.file} to run without it.`,
    );
  });
}
