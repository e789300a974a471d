/** A valid call of every data command, and of the other commands that have no lasting effect on a server. */
import { createHash } from 'node:crypto';
import { ReplyError } from '../../node/protocol/errors.ts';
import type { Reply } from '../../node/protocol/reply-parser.ts';
import { type Argument, Connection } from '../../router/core/index.ts';
import { LOOPBACK } from '../system/ports.ts';
import { UserError } from '../terminal/user-error.ts';

const YEAR_2100_S = 4_102_444_800;
const YEAR_2100_MS = YEAR_2100_S * 1000;
/** Too long for the listpack encoding, so that both encodings of each collection are exercised. */
const LONG_VALUE = 'x'.repeat(100);
const SCRIPT = "return{redis.call('GET',KEYS[1]),cjson.encode(ARGV),1.5}";
const SHA = createHash('sha1').update(SCRIPT).digest('hex');
const LIBRARY =
  "#!lua\tname=sample\nredis.register_function{function_name='f',callback=function(k)return(k)end,flags={'no-writes'}}";
const FIELD_ARGS = 'FIELDS 1 a';

/** To run in order on an empty server. `__reply__` is replaced by the previous reply, or by its elements. */
export const SAMPLE_COMMANDS: string[][] = `
  SET s text ; GET s ; APPEND s more ; STRLEN s ; GETRANGE s 0 3 ; SUBSTR s 1 -1 ; SETRANGE s 9000 end ; GETSET s text
  GETEX s EX 100 ; SETNX t next ; SETEX t 100 next ; PSETEX t 100000 next ; LCS s t IDX ; MGET s t none ; MSET a 1 b 2
  MSETNX c 3 d 4 ; MSETEX 1 e 5 EX 100 ; INCR a ; DECR a ; INCRBY a 9007199254740993 ; DECRBY a 2 ; INCRBYFLOAT b 0.25
  GETDEL c ; DELIFEQ d 4 ; SET s text XX GET KEEPTTL

  EXISTS s ; TYPE s ; TOUCH s ; EXPIRE s 100 ; PEXPIRE s 100000 ; EXPIREAT s ${YEAR_2100_S} ; PEXPIREAT s ${YEAR_2100_MS}
  TTL s ; PTTL s ; EXPIRETIME s ; PEXPIRETIME s ; PERSIST s ; COPY s c ; RENAME c d ; RENAMENX d c ; MOVE c 1 ; DUMP s
  RESTORE c 0 __reply__ ; DEL c ; UNLINK e ; KEYS * ; SCAN 0 MATCH s* ; RANDOMKEY ; OBJECT ENCODING s
  OBJECT IDLETIME s ; OBJECT REFCOUNT s ; OBJECT FREQ none ; MIGRATE ${LOOPBACK} 0 none 0 100 ; WAIT 0 0 ; WAITAOF 0 0 0

  RPUSH l 1 2 3 4 5 6 7 8 9 10 11 12 ; SORT l DESC LIMIT 0 5 ; SORT_RO l BY w* GET # ; LPUSH l ${'y'.repeat(9000)}
  LPUSHX l a ; RPUSHX l b ; LLEN l ; LINDEX l 2 ; LRANGE l 0 -1 ; LINSERT l BEFORE 3 c ; LSET l 0 d ; LPOS l c
  LREM l 1 c ; LTRIM l 0 20 ; LMOVE l m LEFT RIGHT ; RPOPLPUSH l m ; BLMOVE m l LEFT RIGHT 1 ; BRPOPLPUSH m l 1
  LPOP l ; RPOP l 2 ; LMPOP 1 l LEFT ; BLMPOP 1 1 l RIGHT ; BLPOP l 1 ; BRPOP l 1 ; BLPOP none 0.001

  HSET h a 1 b 2 ; HMSET h c 3 ; HSETNX h d 4 ; HGET h a ; HMGET h a b ; HGETALL h ; HKEYS h ; HVALS h ; HLEN h
  HEXISTS h a ; HSTRLEN h a ; HINCRBY h a 1 ; HINCRBYFLOAT h b 0.5 ; HRANDFIELD h 2 ; HEXPIRE h 100 ${FIELD_ARGS} ; HSET h e ${LONG_VALUE}
  HPEXPIRE h 100000 ${FIELD_ARGS} ; HEXPIREAT h ${YEAR_2100_S} ${FIELD_ARGS} ; HPEXPIREAT h ${YEAR_2100_MS} ${FIELD_ARGS} ; HTTL h ${FIELD_ARGS} ; HPTTL h ${FIELD_ARGS}
  HEXPIRETIME h ${FIELD_ARGS} ; HPEXPIRETIME h ${FIELD_ARGS} ; HPERSIST h ${FIELD_ARGS} ; HSETEX h EX 100 ${FIELD_ARGS} 1 ; HGETEX h EX 100 ${FIELD_ARGS} ; HSCAN h 0
  HGETDEL h ${FIELD_ARGS} ; HDEL h b ; HGETALL h

  SADD u 1 2 3 4 ; SADD v 3 4 a ${LONG_VALUE} ; SCARD u ; SISMEMBER u 1 ; SMISMEMBER v a b ; SMEMBERS v ; SRANDMEMBER u 2
  SSCAN v 0 ; SINTER u v ; SUNION u v ; SDIFF u v ; SINTERCARD 2 u v ; SINTERSTORE w u v ; SUNIONSTORE w u v
  SDIFFSTORE w u v ; SMOVE v u a ; SPOP u ; SREM v 3

  ZADD y 0 a 0 b 0 c 0 d 0 e ; ZADD z 1 a 2.5 b 3 c 4 d 5 e 6 f 7 g 8 h 9 i 1e100 ${LONG_VALUE} ; ZCARD z ; ZSCORE z b
  ZMSCORE z a x ; ZINCRBY z 0.5 a ; ZRANK z b ; ZREVRANK z b WITHSCORE ; ZCOUNT z (1 +inf ; ZLEXCOUNT y - [c
  ZRANGE z 0 -1 WITHSCORES ; ZREVRANGE z 0 2 ; ZRANGEBYSCORE z 1 5 ; ZREVRANGEBYSCORE z 5 1 ; ZRANGEBYLEX y - +
  ZREVRANGEBYLEX y + - ; ZRANGESTORE x z 0 3 ; ZRANDMEMBER z 2 ; ZSCAN z 0 ; ZUNION 2 y z ; ZINTER 2 y z WEIGHTS 1 2
  ZDIFF 2 z y ; ZINTERCARD 2 y z ; ZUNIONSTORE x 2 z u ; ZINTERSTORE x 2 y z ; ZDIFFSTORE x 2 z y ; ZPOPMIN z ; ZPOPMAX z
  ZMPOP 1 z MIN ; BZPOPMIN z 1 ; BZPOPMAX z 1 ; BZMPOP 1 1 z MAX ; ZREM y a ; ZREMRANGEBYLEX y [b [b
  ZREMRANGEBYRANK y 0 0 ; ZREMRANGEBYSCORE z 0 4

  SETBIT bits 100000 1 ; GETBIT bits 7 ; BITCOUNT bits ; BITPOS bits 1 ; BITOP XOR both bits s
  BITFIELD bits INCRBY i64 0 1 SET u8 #9 7 ; BITFIELD_RO bits GET u16 3

  PFADD p a b c ; PFADD q d ; PFCOUNT p ; PFDEBUG TODENSE q ; PFMERGE r p q ; PFCOUNT p q

  GEOADD g 13.3 38.1 a 15.1 37.5 b ; GEOPOS g a ; GEOHASH g a ; GEODIST g a b km ; GEORADIUS g 14 38 200 km WITHDIST
  GEORADIUS_RO g 14 38 200 km ; GEORADIUSBYMEMBER g a 200 km ; GEORADIUSBYMEMBER_RO g a 200 km WITHCOORD
  GEOSEARCH g FROMMEMBER a BYBOX 400 400 km ASC ; GEOSEARCHSTORE near g FROMLONLAT 14 38 BYRADIUS 200 km

  XADD log 1-1 a 1 ; XADD log 2-1 b 2 ; XADD log * a 3 ; XLEN log ; XRANGE log - + ; XREVRANGE log + - ; XREAD STREAMS log 0
  XGROUP CREATE log g 0 ; XGROUP CREATECONSUMER log g c ; XREADGROUP GROUP g c STREAMS log > ; XPENDING log g
  XCLAIM log g d 0 1-1 ; XAUTOCLAIM log g d 0 0 ; XACK log g 1-1 ; XINFO STREAM log FULL ; XINFO GROUPS log
  XINFO CONSUMERS log g ; XGROUP SETID log g $ ; XGROUP DELCONSUMER log g d ; XGROUP DESTROY log g ; XDEL log 2-1
  XTRIM log MAXLEN 1 ; XSETID log 18446744073709551615-1

  BF.RESERVE bf 0.01 100 ; BF.ADD bf a ; BF.MADD bf b c ; BF.INSERT bf ITEMS d ; BF.EXISTS bf a ; BF.MEXISTS bf a z
  BF.CARD bf ; BF.INFO bf ; BF.SCANDUMP bf 0 ; BF.LOADCHUNK bf2 __reply__ ; CL.THROTTLE limit 15 30 60

  WATCH s ; UNWATCH ; MULTI ; DISCARD ; WATCH s ; MULTI ; INCR n ; EXEC

  SUBSCRIBE c ; PSUBSCRIBE c* ; PUNSUBSCRIBE c* ; UNSUBSCRIBE c ; SSUBSCRIBE c ; SUNSUBSCRIBE c ; PUBLISH c hello
  SPUBLISH c hello ; PUBSUB CHANNELS ; PUBSUB NUMPAT ; PUBSUB NUMSUB c ; PUBSUB SHARDCHANNELS ; PUBSUB SHARDNUMSUB c

  SCRIPT LOAD ${SCRIPT} ; EVAL ${SCRIPT} 1 s a ; EVAL_RO ${SCRIPT} 1 s ; EVALSHA ${SHA} 1 s ; EVALSHA_RO ${SHA} 1 s
  SCRIPT EXISTS ${SHA} ; SCRIPT SHOW ${SHA} ; SCRIPT DEBUG NO ; SCRIPT FLUSH ; FUNCTION LOAD __library__ ; FCALL f 1 s
  FCALL_RO f 1 s ; FUNCTION LIST ; FUNCTION STATS ; FUNCTION DUMP ; FUNCTION RESTORE __reply__ REPLACE
  FUNCTION DELETE sample ; FUNCTION FLUSH

  PING ; ECHO hello ; HELLO 3 ; HGETALL h ; ZRANGE z 0 -1 WITHSCORES ; CLIENT TRACKING ON ; GET s ; CLIENT TRACKINGINFO
  CLIENT TRACKING OFF ; CLIENT SETNAME sample ; CLIENT GETNAME ; CLIENT SETINFO LIB-NAME sample ; CLIENT ID ; CLIENT INFO
  CLIENT LIST ; CLIENT NO-TOUCH ON ; GET s ; CLIENT NO-EVICT ON ; CLIENT UNPAUSE ; AUTH default any ; SELECT 1 ; RESET

  ACL SETUSER guest on nopass +get ~s ; ACL DRYRUN guest GET s ; AUTH guest any ; GET s ; RESET ; ACL GETUSER guest
  ACL LIST ; ACL USERS ; ACL WHOAMI ; ACL CAT ; ACL LOG ; ACL GENPASS ; ACL DELUSER guest ; COMMAND COUNT
  COMMAND INFO get ; COMMAND DOCS get ; COMMAND GETKEYS GET s ; CONFIG GET max* ; CONFIG SET notify-keyspace-events KEA
  SET s text ; CONFIG SET notify-keyspace-events __empty__ ; INFO everything ; DBSIZE ; TIME ; ROLE ; LASTSAVE
  SLOWLOG GET ; SLOWLOG RESET ; LATENCY LATEST ; LATENCY HISTOGRAM get ; MEMORY USAGE h ; MEMORY STATS ; MODULE LIST
  SAVE ; SWAPDB 0 1 ; FLUSHDB ; FLUSHALL SYNC ; CONFIG RESETSTAT`
  .trim()
  .split(/ ; |\s*\n\s*/)
  .map((command) => command.split(' '));

function expandPlaceholder(arg: string, reply: Reply): Argument[] {
  if (arg === '__reply__') return [reply].flat() as Argument[];
  return [{ __library__: LIBRARY, __empty__: '' }[arg] ?? arg];
}

/** An error reply is a failure only if `isStrict` is true, because reference servers do not support every command. */
export async function runSampleCommands(port: number, isStrict: boolean): Promise<void> {
  const connection = await Connection.open({ host: LOOPBACK, port });
  try {
    let reply: Reply = '';
    for (const args of SAMPLE_COMMANDS) {
      const expanded: Argument[] = args.flatMap((arg) => expandPlaceholder(arg, reply));
      reply = await connection.request(expanded, 'buffer').catch((error) => {
        if (isStrict || !(error instanceof ReplyError)) throw new UserError(`${args.join(' ')}: ${error.message}`);
        return '';
      });
    }
  } finally {
    connection.close();
  }
}
