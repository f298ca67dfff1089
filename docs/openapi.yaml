openapi: 3.1.0
info:
  title: sluice admin API
  version: "1"
  description: >-
    The `db` and `agent` commands over HTTP, served by `sluice admin`. When a change is answered,
    it holds for the next job on every worker. Send `X-Sluice-Actor: NAME` to say who makes it;
    the audit record says `admin-token` otherwise.
servers:
  - url: http://127.0.0.1:9465
security:
  - token: []

paths:
  /v1/databases:
    get:
      operationId: listDatabases
      summary: List the databases
      responses:
        "200":
          description: The databases, in the policy's order.
          content:
            application/json:
              schema:
                type: object
                required: [databases]
                properties:
                  databases: {type: array, items: {$ref: "#/components/schemas/Database"}}
                  warnings: {$ref: "#/components/schemas/Warnings"}
                additionalProperties: false
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: addDatabase
      summary: Log in to a database, then add it
      description: A URL or separate fields are put in Vault. Without Vault, give `login`.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Candidate"
                - required: [key]
                  properties:
                    key: {$ref: "#/components/schemas/Key"}
      responses:
        "201":
          description: It was added.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Findings"
                  - $ref: "#/components/schemas/Changed"
                properties:
                  ai_queries: {type: boolean}
                unevaluatedProperties: false
        default: {$ref: "#/components/responses/Failure"}

  /v1/connection-tests:
    post:
      operationId: testConnection
      summary: Log in to a database that is not in the policy; save nothing
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Candidate"}
      responses:
        "200": {$ref: "#/components/responses/Findings"}
        default: {$ref: "#/components/responses/Failure"}

  /v1/databases/{key}:
    parameters: [{$ref: "#/components/parameters/key"}]
    get:
      operationId: showDatabase
      summary: Show a database's place and settings, never its login
      responses:
        "200":
          description: The database. Its place is left out, with a warning, when its login cannot be read.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Database"
                  - $ref: "#/components/schemas/Place"
                unevaluatedProperties: false
        default: {$ref: "#/components/responses/Failure"}
    patch:
      operationId: setDatabase
      summary: Change settings
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: Any of the Settings, `login` or `url`. A null unsets one. The key cannot be edited.
      responses:
        "200": {$ref: "#/components/responses/ChangedDatabase"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: removeDatabase
      summary: Remove a database; 409 while agents or templates name it
      responses:
        "200":
          description: It was removed.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                properties:
                  key: {$ref: "#/components/schemas/Key"}
                unevaluatedProperties: false
        default: {$ref: "#/components/responses/Failure"}

  /v1/databases/{key}/test:
    parameters: [{$ref: "#/components/parameters/key"}]
    post:
      operationId: testDatabase
      summary: Log in with the database's own login
      responses:
        "200": {$ref: "#/components/responses/Findings"}
        default: {$ref: "#/components/responses/Failure"}

  /v1/databases/{key}/discover:
    parameters: [{$ref: "#/components/parameters/key"}]
    post:
      operationId: discoverDatabase
      summary: Have every worker read the catalog anew
      responses:
        "200": {$ref: "#/components/responses/Findings"}
        default: {$ref: "#/components/responses/Failure"}

  /v1/databases/{key}/users/{user}:
    parameters:
      - $ref: "#/components/parameters/key"
      - {name: user, in: path, required: true, schema: {type: string}}
    put:
      operationId: setOverride
      summary: Set one user's access
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [level]
              properties:
                level: {$ref: "#/components/schemas/Level"}
              additionalProperties: false
      responses:
        "200": {$ref: "#/components/responses/ChangedDatabase"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: removeOverride
      summary: Put a user back on the database's default access
      responses:
        "200": {$ref: "#/components/responses/ChangedDatabase"}
        default: {$ref: "#/components/responses/Failure"}

  /v1/agents:
    get:
      operationId: listAgents
      summary: List the agents
      responses:
        "200":
          description: The agents, in the policy's order.
          content:
            application/json:
              schema:
                type: object
                required: [agents]
                properties:
                  agents: {type: array, items: {$ref: "#/components/schemas/Agent"}}
                  warnings: {$ref: "#/components/schemas/Warnings"}
                additionalProperties: false
        default: {$ref: "#/components/responses/Failure"}

  /v1/agents/{agent}:
    parameters: [{$ref: "#/components/parameters/agent"}]
    get:
      operationId: showAgent
      summary: Show an agent
      responses:
        "200":
          description: The agent.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Agent", unevaluatedProperties: false}
        default: {$ref: "#/components/responses/Failure"}
    patch:
      operationId: setAgent
      summary: Create an agent at version 0, or change its limits
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                max_databases: {type: [integer, "null"], minimum: 1}
                rate_limit: {type: [string, integer, "null"], examples: [600/min]}
              additionalProperties: false
      responses:
        "200": {$ref: "#/components/responses/ChangedAgent"}
        default: {$ref: "#/components/responses/Failure"}

  /v1/agents/{agent}/databases/{key}:
    parameters:
      - $ref: "#/components/parameters/agent"
      - $ref: "#/components/parameters/key"
    put:
      operationId: attach
      summary: Give an agent a database; the first attach creates the agent
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                allow_write: {type: boolean, default: false}
                tools:
                  type: [array, "null"]
                  items: {type: string}
                  description: Only these tools. Left out, an earlier list stays; null removes it.
              additionalProperties: false
      responses:
        "200": {$ref: "#/components/responses/ChangedAgent"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: detach
      summary: Take a database from an agent, in every version
      responses:
        "200": {$ref: "#/components/responses/ChangedAgent"}
        default: {$ref: "#/components/responses/Failure"}

  /v1/agents/{agent}/preview:
    parameters: [{$ref: "#/components/parameters/agent"}]
    post:
      operationId: preview
      summary: Run a read as this agent, through the queue
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [query]
              properties:
                query: {type: string, description: "SQL; on MongoDB, what `db_query` takes."}
                database: {type: string}
                params: {type: array}
                limit: {type: integer}
                user: {type: string}
                agent_version: {type: integer}
              additionalProperties: false
      responses:
        "200":
          description: The reply that the agent would get, which may be a refusal.
          content:
            application/json:
              schema:
                type: object
                required: [id, ok]
                properties:
                  id: {type: string}
                  ok: {type: boolean}
                  result: {type: object}
                  error: {$ref: "#/components/schemas/Error"}
        default: {$ref: "#/components/responses/Failure"}

  /v1/policy:
    get:
      operationId: showPolicy
      summary: The whole policy, which holds references to logins and no secret
      responses:
        "200":
          description: The document.
          content:
            application/json:
              schema:
                type: object
                required: [policy, policy_version]
                properties:
                  policy: {type: object}
                  policy_version: {type: string}
                  warnings: {$ref: "#/components/schemas/Warnings"}
                additionalProperties: false
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: applyPolicy
      summary: Validate and store a whole policy
      parameters:
        - {name: dry_run, in: query, schema: {type: boolean, default: false}}
      requestBody:
        required: true
        content:
          application/json: {schema: {type: object}}
          application/yaml: {schema: {type: object}}
      responses:
        "200":
          description: What differs from the policy before.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                properties:
                  dry_run: {type: boolean}
                unevaluatedProperties: false
        default: {$ref: "#/components/responses/Failure"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    key: {name: key, in: path, required: true, schema: {$ref: "#/components/schemas/Key"}}
    agent: {name: agent, in: path, required: true, schema: {type: string, maxLength: 200}}

  responses:
    Failure:
      description: >-
        400 `bad_args`; 401 without the token; 404 `not_found`; 405; 409 `conflict`; 413; 422
        `connection_failed`, `host_denied` or `limit_exceeded`; 500 when the server's own
        configuration or the stored policy is wrong; 503 while Vault, the broker or every worker is away.
      content:
        application/json:
          schema:
            type: object
            required: [ok, error]
            properties:
              ok: {const: false}
              error: {$ref: "#/components/schemas/Error"}
            additionalProperties: false
    Findings:
      description: What the login sees.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Findings", unevaluatedProperties: false}
    ChangedDatabase:
      description: The database as it is now.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Database"
              - $ref: "#/components/schemas/Changed"
            unevaluatedProperties: false
    ChangedAgent:
      description: The agent as it is now.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Agent"
              - $ref: "#/components/schemas/Changed"
            unevaluatedProperties: false

  schemas:
    Key: {type: string, pattern: "^[a-z0-9][a-z0-9-]{0,39}$"}
    Level: {type: string, enum: [none, read, readwrite]}
    Engine: {type: string, enum: [postgres, mysql, sqlite, mongodb, sqlserver]}
    Warnings: {type: array, items: {type: string}}
    Names: {type: [array, string, "null"], items: {type: string}}
    Error:
      type: object
      required: [code, message, retryable]
      properties:
        code: {type: string}
        message: {type: string}
        hint: {type: string}
        db_code: {type: string}
        retryable: {type: boolean}
    Settings:
      type: object
      description: A database's keys in the policy.
      properties:
        name: {type: string}
        description: {type: string}
        engine: {$ref: "#/components/schemas/Engine"}
        file: {type: string}
        tls: {type: string, enum: [disable, require, verify-full]}
        ca_file: {type: string}
        schema: {type: string}
        ai_queries: {type: boolean}
        adhoc_sql: {type: boolean}
        writable: {type: boolean}
        create_if_missing: {type: boolean}
        allow_drop: {type: boolean}
        default_access: {$ref: "#/components/schemas/Level"}
        users: {type: object, additionalProperties: {$ref: "#/components/schemas/Level"}}
        max_rows: {type: integer}
        max_bytes: {type: [integer, string]}
        max_affected_rows: {type: integer}
        max_file_bytes: {type: [integer, string]}
        max_tables: {type: integer}
        timeout: {type: string, examples: [30s]}
        pool_size: {type: integer}
        tables: {$ref: "#/components/schemas/Names"}
        exclude_tables: {$ref: "#/components/schemas/Names"}
        mask: {$ref: "#/components/schemas/Names"}
        block: {$ref: "#/components/schemas/Names"}
        allow_functions: {$ref: "#/components/schemas/Names"}
    Candidate:
      description: Settings with a login, as `url`, as separate fields or as a `login` reference.
      allOf:
        - $ref: "#/components/schemas/Settings"
        - $ref: "#/components/schemas/Place"
      properties:
        url: {type: string, writeOnly: true}
        username: {type: string, writeOnly: true}
        password: {type: string, writeOnly: true}
        login: {type: string, examples: ["vault:database/creds/reader", "env:SHOP_URL"]}
    Place:
      type: object
      properties:
        host: {type: string}
        port: {type: integer}
        database: {type: [string, "null"]}
    Database:
      $ref: "#/components/schemas/Settings"
      required: [key, name, engine, ai_queries, adhoc_sql, writable, users, agents]
      properties:
        key: {$ref: "#/components/schemas/Key"}
        kept_in: {type: string, enum: [vault, env, file], description: Where its login is.}
        agents: {type: array, items: {type: string}}
        warnings: {$ref: "#/components/schemas/Warnings"}
    Findings:
      $ref: "#/components/schemas/Place"
      properties:
        ok: {const: true}
        key: {$ref: "#/components/schemas/Key"}
        engine: {$ref: "#/components/schemas/Engine"}
        server: {type: [string, "null"]}
        superuser: {type: boolean}
        tables:
          type: array
          items:
            type: object
            required: [schema, name, kind]
            properties:
              schema: {type: string}
              name: {type: string}
              kind: {type: string}
        warnings: {$ref: "#/components/schemas/Warnings"}
    Agent:
      type: object
      required: [name, version, max_databases, databases]
      properties:
        name: {type: string}
        version: {type: integer}
        max_databases: {type: integer}
        rate_limit:
          type: object
          properties:
            calls: {type: integer}
            per_ms: {type: integer}
        databases:
          type: object
          additionalProperties:
            type: object
            required: [allow_write, since_version]
            properties:
              allow_write: {type: boolean}
              since_version: {type: integer}
              tools: {type: array, items: {type: string}}
        warnings: {$ref: "#/components/schemas/Warnings"}
    Changed:
      type: object
      required: [changes, policy_version, warnings]
      properties:
        changes:
          type: array
          items:
            type: object
            required: [path]
            description: An addition has no `from`, and a removal no `to`.
            properties:
              path: {type: string}
              from: {}
              to: {}
        policy_version: {type: string}
        warnings: {$ref: "#/components/schemas/Warnings"}
