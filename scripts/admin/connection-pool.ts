/** One lazily opened connection per node, with a timeout on every use. */
import { Connection } from '../../router/core/index.ts';
import { UserError } from '../terminal/user-error.ts';
import { type ClusterAccess, parseAddress } from './access.ts';

export class ConnectionPool {
  private readonly authOptions: ClusterAccess['authOptions'];
  private readonly entries = new Map<string, { opening: Promise<Connection>; abort: AbortController }>();
  private readonly closeController = new AbortController();

  constructor(authOptions: ClusterAccess['authOptions']) {
    this.authOptions = authOptions;
  }

  /**
   * Runs `work` on the connection to `address`. `timeoutMs` includes connecting; on timeout the connection is closed
   * for all its users.
   */
  async use<T>(address: string, timeoutMs: number, work: (connection: Connection) => Promise<T>): Promise<T> {
    this.closeController.signal.throwIfAborted();
    const { opening, abort } = this.getOrOpenEntry(address);
    const timeoutError = new UserError(`${address} did not reply within ${timeoutMs / 1000} s.`);
    using _timer = setTimeout(() => abort.abort(timeoutError), timeoutMs);
    try {
      return await work(await opening);
    } catch (error) {
      throw abort.signal.aborted ? abort.signal.reason : error;
    }
  }

  drop(address: string): void {
    this.entries.get(address)?.abort.abort();
  }

  /** Closes the pool permanently. An operation in progress fails at its next call. */
  close(): void {
    this.closeController.abort();
    for (const address of this.entries.keys()) this.drop(address);
  }

  private getOrOpenEntry(address: string) {
    let entry = this.entries.get(address);
    if (entry === undefined) {
      const abort = new AbortController();
      const options = { ...this.authOptions, signal: abort.signal, onClose: () => this.entries.delete(address) };
      entry = { opening: Connection.open(parseAddress(address), options), abort };
      this.entries.set(address, entry);
    }
    return entry;
  }
}
