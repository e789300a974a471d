/** The HTTP endpoints for metrics, liveness and readiness. They are read-only, and expose no key or value. */
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { FeatureContext } from '../execution/feature-context.ts';
import type { AcceptOptions, Socket } from '../platform/network.ts';
import { createRegistry } from './metrics.ts';

const REQUEST_TIMEOUT_MS = 10_000;

interface HttpResponse {
  status: number;
  body: string;
  type?: string;
}

/** Returns the reason why the node is not ready for clients, or undefined if it is ready. */
function findUnreadyReason({ info }: FeatureContext): string | undefined {
  if (info.getFields('persistence').loading === 1) return 'loading its data';
  if (info.getFields('replication').master_link_status === 'down') return 'the link to its primary is down';
  if (info.getFields('cluster_info').cluster_state === 'fail') return 'its cluster is down';
  return undefined;
}

/** Listens on `metrics-port` at every `bind` address. */
export type ListenForMetrics = (acceptOptions: AcceptOptions) => Promise<unknown>;

export async function serveHttp(
  context: FeatureContext,
  listen: ListenForMetrics,
  maxConnections: number,
): Promise<void> {
  const { events, lifecycle, logger } = context;
  const registry = createRegistry(context.info);
  let phase: 'starting' | 'stopping' | undefined = 'starting';
  events.on('listening', () => (phase = undefined));

  const handleRequest = async ({ method, url = '' }: IncomingMessage): Promise<HttpResponse> => {
    if (method !== 'GET' && method !== 'HEAD') return { status: 405, body: 'Only GET and HEAD are served.\n' };
    switch (url.split('?')[0]) {
      case '/metrics':
        return { status: 200, body: await registry.metrics(), type: registry.contentType };
      case '/livez':
        return { status: 200, body: 'alive\n' };
      case '/readyz': {
        const unreadyReason = phase ?? findUnreadyReason(context);
        return unreadyReason
          ? { status: 503, body: `not ready: ${unreadyReason}\n` }
          : { status: 200, body: 'ready\n' };
      }
      default:
        return { status: 404, body: 'The paths are /metrics, /livez and /readyz.\n' };
    }
  };
  const respond = async (request: IncomingMessage, response: ServerResponse) => {
    const { status, body, type } = await handleRequest(request).catch((error): HttpResponse => {
      logger.error({ err: error }, 'An HTTP request failed');
      return { status: 500, body: 'The log of the node has the cause.\n' };
    });
    response.writeHead(status, { 'content-type': type ?? 'text/plain', allow: 'GET, HEAD' }).end(body);
  };

  const httpServer = createServer({ requestTimeout: REQUEST_TIMEOUT_MS }, respond);
  let connectionCount = 0;
  const onAccept = (socket: Socket): void => {
    if (connectionCount >= maxConnections) return socket.destroy();
    connectionCount++;
    httpServer.emit(
      'connection',
      socket.setNoDelay(true).on('close', () => connectionCount--),
    );
  };
  await listen({ allowHalfOpen: true, onAccept });
  // The platform owns the listeners. This event starts the server's timer for `requestTimeout`.
  httpServer.emit('listening');
  context.platform.onClose(() => httpServer.close());
  lifecycle.onStop(() => {
    phase = 'stopping';
  });
}
