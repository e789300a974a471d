/** The node state that an RDB file contains. */
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { Libraries } from '../../scripting/libraries.ts';

export interface Dataset {
  readonly keyspace: Keyspace;
  readonly libraries: Libraries;
}
