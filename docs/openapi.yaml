openapi: 3.1.0
info:
  title: snowflaked
  version: "1"
  description: |
    Served on a Unix socket, /run/snowflaked/http.sock for the system service:

        curl --unix-socket /run/snowflaked/http.sock http://localhost/v1/id

    The socket's permissions control access. With --users-file a client also needs a grant,
    and logs in with Basic authentication unless it is the default user. --metrics-listen also serves
    /metrics and /healthz on TCP, and nothing else.

    An unknown path is 404 and a wrong method is 405, both in plain text.
    At the connection limit, a new client replaces the one that has been quiet longest.
    If all are in use, it gets 503 with the code ERR, whatever its path.
  license: { name: Apache-2.0, identifier: Apache-2.0 }
servers:
  - url: http://localhost
security: [{}, { basic: [] }]

paths:
  /v1/id:
    get:
      operationId: nextId
      summary: Draw one ID
      responses:
        "200":
          description: A new ID. It is sent with Cache-Control no-store, as a cached ID would be a duplicate.
          content:
            application/json:
              schema:
                type: object
                required: [id]
                properties:
                  id: { $ref: "#/components/schemas/ID" }
        "401": { $ref: "#/components/responses/NotLoggedIn" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "503": { $ref: "#/components/responses/Refused" }

  /v1/ids:
    get:
      operationId: nextIds
      summary: Draw several IDs
      parameters:
        - { name: "n", in: query, required: true, schema: { type: integer, minimum: 1, maximum: 100000 } }
      responses:
        "200":
          description: n new IDs in increasing order.
          content:
            application/json:
              schema:
                type: object
                required: [ids]
                properties:
                  ids: { type: array, minItems: 1, items: { $ref: "#/components/schemas/ID" } }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NotLoggedIn" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "503": { $ref: "#/components/responses/Refused" }

  /v1/sequences/{name}/next:
    post:
      operationId: nextNumbers
      summary: Draw numbers from a sequence
      parameters:
        - { $ref: "#/components/parameters/Name" }
        - { name: "n", in: query, schema: { type: integer, minimum: 1, maximum: 100000, default: 1 } }
      responses:
        "200":
          description: n new numbers in increasing order.
          content:
            application/json:
              schema:
                type: object
                required: [numbers]
                properties:
                  numbers: { type: array, minItems: 1, items: { $ref: "#/components/schemas/Integer" } }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NotLoggedIn" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "503": { $ref: "#/components/responses/Refused" }

  /v1/counters/{name}/incr:
    post:
      operationId: increment
      summary: Add to a counter
      parameters:
        - { $ref: "#/components/parameters/Name" }
        - { name: by, in: query, schema: { type: integer, format: int64, default: 1 } }
      responses:
        "200":
          description: The value after adding. A missing counter starts at 0.
          content:
            application/json:
              schema:
                type: object
                required: [value]
                properties:
                  value: { $ref: "#/components/schemas/Integer" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NotLoggedIn" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "503": { $ref: "#/components/responses/Refused" }

  /v1/decode/{id}:
    get:
      operationId: decode
      summary: Take an ID apart with the daemon's layout
      parameters:
        - { name: id, in: path, required: true, schema: { $ref: "#/components/schemas/ID" } }
      responses:
        "200":
          description: The ID's fields.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Parts" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NotLoggedIn" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "503": { $ref: "#/components/responses/Refused" }

  /v1/whois/{id}:
    get:
      operationId: whois
      summary: Say which host made an ID
      parameters:
        - { name: id, in: path, required: true, schema: { $ref: "#/components/schemas/ID" } }
      responses:
        "200":
          description: The ID's fields and its host.
          content:
            application/json:
              schema:
                allOf: [{ $ref: "#/components/schemas/Parts" }]
                required: [host]
                properties:
                  host: { type: [string, "null"], description: Null if the history does not say. }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/NotLoggedIn" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "503": { $ref: "#/components/responses/Refused" }

  /v1/status:
    get:
      operationId: status
      security: []
      summary: The daemon's report on itself
      responses:
        "200":
          description: The status, also while the daemon refuses. It does not wait for etcd.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Status" }

  /v1/slots:
    get:
      operationId: slots
      summary: List the cluster's used slots, read from etcd
      responses:
        "200":
          description: Every slot that is live, held or reserved, and then every host that has none.
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/SlotInfo" } }
        "401": { $ref: "#/components/responses/NotLoggedIn" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "503": { $ref: "#/components/responses/Refused" }

  /healthz:
    get:
      operationId: health
      security: []
      summary: Whether the daemon is issuing
      responses:
        "200":
          description: It is issuing.
          content:
            application/json:
              schema:
                type: object
                required: [state]
                properties:
                  state: { enum: [serving, degraded] }
        "503":
          description: It is not. The message leaves the cause out, since this can be reached from the network.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Refusal" }

  /metrics:
    get:
      operationId: metrics
      security: []
      summary: Prometheus metrics
      responses:
        "200":
          description: The metrics that install.md lists.
          content:
            text/plain:
              schema: { type: string }
        "503":
          description: Eight scrapes are in progress already.

components:
  securitySchemes:
    basic: { type: http, scheme: basic }

  parameters:
    Name: { name: name, in: path, required: true, description: At most 512 bytes., schema: { type: string } }

  responses:
    NotLoggedIn:
      description: The password is missing or wrong. The code is NOAUTH or WRONGPASS.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Refusal" }
    Forbidden:
      description: The user lacks the grant, or a pattern for the name. The code is NOPERM.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Refusal" }
    BadRequest:
      description: The request is wrong. The code is ERR.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Refusal" }
    Refused:
      description: The daemon cannot do this now. protocol.md says which codes to retry.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Refusal" }

  schemas:
    ID:
      type: string
      pattern: "^[0-9]{1,19}$"
      description: An integer below 2^63. It is a string because JavaScript rounds numbers above 2^53.
      examples: ["1050118621198921728"]

    Integer:
      type: string
      pattern: "^-?[0-9]{1,19}$"
      description: A signed 64-bit integer, as a string for the same reason as an ID.

    Refusal:
      type: object
      required: [code, message]
      properties:
        code: { enum: [CLOCKBEHIND, CLOCKAHEAD, NOSLOT, EXHAUSTED, STORAGE, UNAVAILABLE, UNCERTAIN, FROZEN, NOAUTH, WRONGPASS, NOPERM, ERR] }
        message: { type: string, description: The cause and the remedy. }

    Slot:
      type: object
      required: [datacenter, worker]
      properties:
        datacenter: { type: integer, description: 0 in a layout without that field. }
        worker: { type: integer }

    Parts:
      allOf: [{ $ref: "#/components/schemas/Slot" }]
      required: [id, time, unix_ms, sequence]
      properties:
        id: { $ref: "#/components/schemas/ID" }
        time: { type: string, format: date-time }
        unix_ms: { type: integer, format: int64 }
        sequence: { type: integer }

    SlotInfo:
      type: object
      required: [datacenter, worker, host, live, held, until]
      properties:
        datacenter: { type: [integer, "null"], description: Null for a host without a slot. }
        worker: { type: [integer, "null"] }
        host: { type: string }
        live: { type: boolean, description: A daemon holds its lease. }
        held: { type: boolean, description: Fenced off with the hold command. }
        until: { type: [string, "null"], format: date-time, description: The end of its reservation. }
        since: { type: string, format: date-time }
        pid: { type: integer }
        version: { type: string }
        note: { type: string }
        silent: { type: boolean, description: Its holder neither released it nor keeps its lease. }
        reserve_left_ms: { type: integer, format: int64 }
        state: { enum: [serving, degraded, refusing], description: This and the rest are what the host last reported. }
        reason: { type: string }
        warnings: { type: array, items: { type: string } }
        frozen: { type: boolean }
        clock_offset_ms: { type: integer, format: int64 }

    Status:
      type: object
      required: [state, reason, slots, reserved_until, last_issued, layout, warnings, version, cluster_id, state_dir, reserve_ms, etcd]
      properties:
        state: { enum: [serving, degraded, refusing] }
        reason: { type: string, description: The cause and the remedy; empty while serving. }
        slots: { type: array, items: { $ref: "#/components/schemas/Slot" } }
        reserved_until: { type: [string, "null"], format: date-time }
        last_issued: { type: [string, "null"], format: date-time }
        layout:
          type: [object, "null"]
          description: Null until the cluster's layout is known.
          required: [name, fields, epoch, tick]
          properties:
            name: { type: string, description: A preset's name or "custom". }
            fields: { type: string, examples: ["time:41,datacenter:5,worker:5,sequence:12"] }
            epoch: { type: string, format: date-time }
            tick: { type: string, examples: [1ms] }
        warnings: { type: array, items: { type: string } }
        version: { type: string }
        cluster_id: { type: string }
        state_dir: { type: string }
        clock_offset_ms: { type: integer, format: int64, description: How far the clock is ahead of the fleet's; absent until they have been compared. }
        reserve_ms: { type: integer, description: The longest reservation that the daemon takes. }
        frozen:
          type: object
          description: Absent unless counters and new blocks of sequences are frozen.
          required: [since, cause, lost_history, reported]
          properties:
            since: { type: string, format: date-time }
            cause: { type: string }
            lost_history: { type: boolean }
            moving: { type: boolean }
            ends_by_itself: { type: boolean, description: No operator is needed unless there are gaps. }
            reported: { type: array, items: { type: string }, description: The hosts that have put back what they knew. }
            gaps: { type: object, description: What may still be missing after the refill. }
        members:
          type: object
          description: Absent unless the cluster is the built-in one.
          required: [voters, healthy]
          properties:
            voters: { type: integer }
            healthy: { type: integer }
        backups:
          type: array
          description: The hosts that keep one.
          items:
            type: object
            required: [host, confirmed_at]
            properties:
              host: { type: string }
              confirmed_at: { type: [string, "null"], format: date-time, description: When it last had all of etcd. }
        etcd:
          type: [object, "null"]
          description: Null until etcd has been asked.
          required: [embedded, version, used_bytes, file_bytes, quota_bytes, compacted]
          properties:
            embedded: { type: boolean }
            error: { type: string, description: Why the other fields are missing or old. }
            version: { type: string }
            used_bytes: { type: integer, format: int64 }
            file_bytes: { type: integer, format: int64 }
            quota_bytes: { type: integer, format: int64 }
            compacted: { type: boolean, description: Whether its history has ever been compacted. }
