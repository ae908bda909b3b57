{{ config(materialized='dynamic_table', snowflake_warehouse='compute_wh', target_lag='downstream') }}

select o.id, c.country, o.net, o.day
from {{ ref('paid_orders') }} as o
join {{ ref('customers') }} as c on c.id = o.customer_id
