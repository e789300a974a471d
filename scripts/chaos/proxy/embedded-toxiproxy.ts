/** Implements Toxiproxy's HTTP API, for machines without Toxiproxy. It listens and connects only on loopback. */
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { z } from 'zod';
import { isLoopback, MAX_PORT } from '../../../node/protocol/addresses.ts';
import { LOOPBACK } from '../../system/ports.ts';
import { type ProxySettings, splitAddress, TcpProxy } from './tcp-proxy.ts';
import { toxicSchema } from './toxic.ts';

const MAX_BODY_BYTES = 1024 * 1024;

const addressSchema = z.string().refine((text) => {
  const { host, port } = splitAddress(text);
  return isLoopback(host) && /:\d+$/.test(text) && port <= MAX_PORT;
}, 'must be a loopback address and a port, such as 127.0.0.1:7001');
const proxySchema = z.object({
  name: z.string().min(1),
  listen: addressSchema.default(`${LOOPBACK}:0`),
  upstream: addressSchema,
  enabled: z.boolean().default(true),
});
const fieldsSchema = z.record(z.string(), z.unknown());

class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

type ApiResponse = [status: number, body?: unknown];

function requireFound<T>(value: T | undefined, description: string): T {
  if (!value) throw new ApiError(404, `${description} not found`);
  return value;
}

async function readBody(request: IncomingMessage): Promise<unknown> {
  let text = '';
  for await (const part of request.setEncoding('utf8')) {
    text += part;
    if (text.length > MAX_BODY_BYTES) throw new ApiError(400, 'the request body is over 1 MB');
  }
  return text ? JSON.parse(text) : undefined;
}

function describeFailure(error: Error): { error: string; status: number } {
  if (error instanceof ApiError) return { error: error.message, status: error.status };
  if (error instanceof z.ZodError) return { error: z.prettifyError(error), status: 400 };
  return { error: error.message, status: error instanceof SyntaxError || error instanceof URIError ? 400 : 500 };
}

export class EmbeddedToxiproxy {
  private readonly http = createServer((request, response) => void this.serve(request, response));
  private readonly proxies = new Map<string, TcpProxy>();
  /** Serializes requests, because a change waits asynchronously for a listener to open. */
  private lastRequest: Promise<unknown> = Promise.resolve();

  static async start(): Promise<EmbeddedToxiproxy> {
    const toxiproxy = new EmbeddedToxiproxy();
    await once(toxiproxy.http.listen(0, LOOPBACK), 'listening');
    return toxiproxy;
  }

  get url(): string {
    return `http://${LOOPBACK}:${(this.http.address() as AddressInfo).port}`;
  }

  close(): void {
    this.http.close().closeAllConnections();
    for (const proxy of this.proxies.values()) proxy.close();
  }

  private async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    // Reject browsers, or any web page could open proxies on this machine.
    if (request.headers['user-agent']?.startsWith('Mozilla/')) {
      return void response.writeHead(403, { 'content-type': 'text/plain' }).end('User agent not allowed\n');
    }
    const [status, body] = await this.handleRequest(request).catch((error: Error): ApiResponse => {
      const failure = describeFailure(error);
      return [failure.status, failure];
    });
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  }

  private async handleRequest(request: IncomingMessage): Promise<ApiResponse> {
    const body = await readBody(request);
    const path = String(request.url).split('?')[0].split('/').slice(1).map(decodeURIComponent);
    const response = this.lastRequest.then(() =>
      this.route(request.method === 'PATCH' ? 'POST' : request.method, path, body),
    );
    this.lastRequest = response.catch(() => {});
    return response;
  }

  private async route(method: string | undefined, path: string[], body: unknown): Promise<ApiResponse> {
    const getProxy = () => requireFound(this.proxies.get(path[1]), 'proxy');
    const getToxic = () => requireFound(getProxy().toxics.get(path[3]), 'toxic');
    switch (`${method} /${path.map((part, index) => (index % 2 ? '*' : part)).join('/')}`) {
      case 'GET /version':
        return [200, { version: 'slotkeep' }];
      case 'POST /reset':
        for (const existingProxy of this.proxies.values()) {
          for (const existingToxic of existingProxy.toxics.values()) existingProxy.removeToxic(existingToxic);
          await existingProxy.configure({ ...existingProxy.settings, enabled: true });
        }
        return [204];
      case 'POST /populate':
        return [201, { proxies: await this.populate(z.array(proxySchema).parse(body)) }];
      case 'GET /proxies':
        return [200, Object.fromEntries(this.proxies)];
      case 'POST /proxies':
        return [201, await this.create(proxySchema.parse(body))];
      case 'GET /proxies/*':
        return [200, getProxy()];
      case 'POST /proxies/*':
        await getProxy().configure(
          proxySchema.parse({ ...getProxy().settings, ...fieldsSchema.parse(body), name: path[1] }),
        );
        return [200, getProxy()];
      case 'DELETE /proxies/*':
        this.remove(getProxy());
        return [204];
      case 'GET /proxies/*/toxics':
        return [200, [...getProxy().toxics.values()]];
      case 'POST /proxies/*/toxics': {
        const newToxic = toxicSchema.parse(body);
        if (getProxy().toxics.has(newToxic.name)) throw new ApiError(409, 'toxic already exists');
        return [200, getProxy().setToxic(newToxic)];
      }
      case 'GET /proxies/*/toxics/*':
        return [200, getToxic()];
      case 'POST /proxies/*/toxics/*': {
        const existingToxic = getToxic();
        const { toxicity = existingToxic.toxicity, attributes: changedAttributes = {} } = fieldsSchema.parse(body);
        const attributes = { ...existingToxic.attributes, ...fieldsSchema.parse(changedAttributes) };
        return [200, getProxy().setToxic(toxicSchema.parse({ ...existingToxic, toxicity, attributes }))];
      }
      case 'DELETE /proxies/*/toxics/*':
        getProxy().removeToxic(getToxic());
        return [204];
      default:
        throw new ApiError(404, 'route not found');
    }
  }

  private async create(settings: ProxySettings): Promise<TcpProxy> {
    if (this.proxies.has(settings.name)) throw new ApiError(409, 'proxy already exists');
    const proxy = new TcpProxy(settings);
    await proxy.configure(settings);
    this.proxies.set(settings.name, proxy);
    return proxy;
  }

  private remove(proxy: TcpProxy): void {
    proxy.close();
    this.proxies.delete(proxy.settings.name);
  }

  private async populate(requested: ProxySettings[]): Promise<TcpProxy[]> {
    const proxies: TcpProxy[] = [];
    for (const settings of requested) {
      const existingProxy = this.proxies.get(settings.name);
      if (existingProxy && !existingProxy.hasAddresses(settings)) this.remove(existingProxy);
      proxies.push(this.proxies.get(settings.name) ?? (await this.create(settings)));
    }
    return proxies;
  }
}
